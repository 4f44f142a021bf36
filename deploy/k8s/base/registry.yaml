apiVersion: apps/v1
kind: Deployment
metadata:
  name: waybill-registry
  labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: registry}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: registry}
  template:
    metadata:
      labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: registry}
    spec:
      containers:
        - name: waybill
          image: waybill
          args: [serve, registry]
          env:
            - name: WAYBILL_MONGO_URL
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_MONGO_URL, optional: true}
            - name: WAYBILL_ENCRYPTION_KEYS
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_ENCRYPTION_KEYS, optional: true}
            - name: WAYBILL_REGISTRY_TOKEN
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_REGISTRY_TOKEN, optional: true}
          resources:
            requests: {cpu: 200m, memory: 192Mi}
            limits: {memory: 1Gi}
          # Goes on answering until the Service has stopped sending to it.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: waybill-registry
spec:
  selector: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: registry}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill-registry
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: registry}
