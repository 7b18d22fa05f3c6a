{{- $ca := genCA "generated-ca" 365 }}
{{- $certificate := genSignedCert "web" nil (list (printf "web.%s.svc" .Release.Namespace)) 90 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: tls
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: generated
webhooks:
- name: generated.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    caBundle: {{ b64enc $ca.Cert }}
    service: {name: web, namespace: {{ .Release.Namespace }}}
