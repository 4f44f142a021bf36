apiVersion: apps/v1
kind: Deployment
metadata:
  name: waybill-console
  labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: console}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: console}
  template:
    metadata:
      labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: console}
    spec:
      containers:
        - name: waybill
          image: waybill
          args: [serve, console]
          env:
            - name: WAYBILL_AMQP_URL
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_AMQP_URL, optional: true}
            - name: WAYBILL_REDIS_URL
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_REDIS_URL, optional: true}
            - name: WAYBILL_MONGO_URL
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_MONGO_URL, optional: true}
            - name: WAYBILL_ENCRYPTION_KEYS
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_ENCRYPTION_KEYS, optional: true}
            - name: WAYBILL_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: waybill, key: WAYBILL_ADMIN_TOKEN, optional: true}
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {memory: 512Mi}
          # Goes on answering until the Service has stopped sending to it.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: waybill-console
spec:
  selector: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: console}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill-console
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: console}
