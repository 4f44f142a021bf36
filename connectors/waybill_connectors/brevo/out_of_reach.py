"""What Waybill assumes of Brevo and no call can try: a name, the assumption, and why not."""

_NO_ORDER = "It takes an order, which Brevo cannot delete."
_NO_PRODUCT = "It takes a product, which Brevo cannot delete."
_NO_MAIL = "It takes a real message, and a person who unsubscribes from it."
_NO_AUTOMATION = "The API neither makes automations nor shows which have started."

OUT_OF_REACH = (
    ("unsubscribe_moves_modified_at", "A person's unsubscribe moves `modifiedAt`.", _NO_MAIL),
    (
        "sms_unsubscribe_shows",
        "`statistics` shows an unsubscribe from SMS as a `userUnsubscription` with an SMS campaign's id.",
        _NO_MAIL,
    ),
    (
        "automation_unsubscribe_shows",
        "`statistics` shows an unsubscribe from an automation's email.",
        _NO_MAIL,
    ),
    ("webhook_bodies", "The bodies of webhooks follow the published samples.", _NO_MAIL),
    (
        "import_starts_no_automation",
        "An import starts no automation for a contact that is on the list already.",
        _NO_AUTOMATION,
    ),
    ("old_event_starts_automations", "An event dated an hour back starts automations.", _NO_AUTOMATION),
    ("orders_read_back", "Orders read back as they were sent.", _NO_ORDER),
    ("orders_count_as_revenue", "Every order's amount counts as revenue, whatever its status.", _NO_ORDER),
    ("order_batches_are_hourly", "Batches of orders draw on the hourly pool.", _NO_ORDER),
    (
        "product_batches_are_hourly",
        "Batches of products and categories draw on the hourly pool.",
        _NO_PRODUCT,
    ),
    ("variants_are_linked", "An order's `variantId` is linked to the product of that id.", _NO_PRODUCT),
    ("product_fields_clear", "The empty string clears a product's field.", _NO_PRODUCT),
    (
        "quotas_are_named",
        "An attribute or a list beyond the account's quota is refused with a reason.",
        "It takes filling the account.",
    ),
)
