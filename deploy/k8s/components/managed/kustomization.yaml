# RabbitMQ, Redis and MongoDB outside the namespace, over TLS. Their addresses are in the Secret `waybill`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [ingress.yaml, network.yaml]

patches:
  - path: certificates.yaml
    target: {kind: Deployment}
