"""What Waybill assumes of Shopify and no call can try: a name, the assumption, and why not."""

_NO_MERCHANT = "It takes a merchant who installs the app in a browser."

OUT_OF_REACH = (
    (
        "every_consent_moves_updated_at",
        "Consent that changes by a link, at checkout or by an SMS reply moves `updatedAt`. "
        "Reconciliation finds any that does not.",
        "It takes a real message or checkout.",
    ),
    (
        "webhook_bodies",
        "The bodies of webhooks follow the published samples, and every change fires one.",
        "Webhooks go to the gateway, which keeps no body. `connection show` has the time of the last.",
    ),
    (
        "checkout_webhook_names_id",
        "The `name` in a checkout's webhook is its id.",
        "The API cannot make a checkout.",
    ),
    (
        "last_order_shows_at_once",
        "A customer's `lastOrder` shows a new order at once, so no event follows a checkout that was paid.",
        "It takes an order, whose customer cannot be deleted.",
    ),
    (
        "withheld_data_is_named",
        "The error for protected customer data says so.",
        "An app cannot change its own access. If this one lacks it, the points about customers say so.",
    ),
    (
        "segments_follow_soon",
        "A segment's members follow a change within minutes.",
        "It takes a segment of the check's own, which the shop's automations could mail.",
    ),
    (
        "last_order_hides_old_orders",
        "Without `read_all_orders`, `lastOrder` hides an order of over 60 days.",
        "It takes an order that was created over 60 days ago.",
    ),
    (
        "all_orders_can_be_requested",
        "A Dev Dashboard app can request `read_all_orders`.",
        "That is a page of the dashboard, and no call.",
    ),
    (
        "new_token_cancels_old",
        "A new token may cancel the one before, so no other program should use the same client id.",
        "Asking for another token could cut off the syncs that use this one.",
    ),
    (
        "install_follows_docs",
        "An install's code and callback, and application-only tokens, work as documented.",
        _NO_MERCHANT,
    ),
    (
        "refresh_can_be_repeated",
        "After a lost reply, the same refresh token works again.",
        "If this were wrong, trying it would end the install.",
    ),
)
