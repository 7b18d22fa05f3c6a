postUpgrade:
  labelNamespace:
    enabled: true
preUninstall:
  deleteWebhookConfigurations:
    enabled: true
