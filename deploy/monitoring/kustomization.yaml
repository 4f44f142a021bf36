# For the Prometheus Operator, and for a Grafana that loads dashboards from labelled ConfigMaps.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources: [scraping.yaml, prometheusrule.yaml]

configMapGenerator:
  - name: waybill-dashboards
    files: [dashboards/fleet.json, dashboards/sync.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
