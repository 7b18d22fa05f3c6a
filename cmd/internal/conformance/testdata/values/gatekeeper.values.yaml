postUpgrade:
  labelNamespace:
    enabled: true
preUninstall:
  deleteWebhookConfigurations:
    enabled: true
    # The hook's binding reads this, and the chart gives it no default.
    name: gatekeeper-delete-webhook-configs
