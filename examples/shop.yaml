# One shop in full: a filtered list, orders, and a nightly export to a system of your own.
connections:
  shop:
    type: shopify
    shop: example.myshopify.com
    access_token: ${SHOPIFY_TOKEN}
  crm:
    type: brevo
    api_key: ${BREVO_API_KEY}
  hook:
    type: webhook
    url: https://example.com/customers
    secret: ${HOOK_SECRET}

x-customers: &customers
  source: {connection: shop, stream: customers}
  limits:
    attempts: 3
    max_writes: 50000

syncs:
  nordics:
    <<: *customers
    destination: {connection: crm, stream: contacts, list_id: 7}
    mapping:
      FIRSTNAME: {from: first_name, default: Friend}
      LASTNAME: last_name
    filter:
      address.country_code: [DK, FI, NO, SE]
      tags: {not: [staff, wholesale]}

  orders:
    source: {connection: shop, stream: orders}
    destination: {connection: crm, stream: orders}

  export:
    <<: *customers
    destination: {connection: hook, stream: records}
    schedule: "30 2 * * *"
    timezone: Europe/Oslo
