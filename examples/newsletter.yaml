# Customers who agreed to marketing email join a Brevo list, and opt-outs follow them there.
connections:
  shop:
    type: shopify
    shop: example.myshopify.com
    access_token: ${SHOPIFY_TOKEN}
  crm:
    type: brevo
    api_key: ${BREVO_API_KEY}

syncs:
  newsletter:
    source: {connection: shop, stream: customers}
    destination: {connection: crm, stream: contacts, list_id: 7}
    mapping: {FIRSTNAME: first_name, LASTNAME: last_name}
    schedule: 15m
