# Rules and dashboards rely on the labels job="waybill", namespace and service.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: waybill
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: waybill}
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      interval: 15s
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: service
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: waybill-from-prometheus
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: waybill}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
          podSelector:
            matchLabels: {app.kubernetes.io/name: prometheus}
      ports: [{port: 8080}]
