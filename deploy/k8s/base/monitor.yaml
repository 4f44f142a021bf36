apiVersion: apps/v1
kind: Deployment
metadata:
  name: waybill-monitor
  labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: monitor}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: monitor}
    spec:
      containers:
        - name: waybill
          image: waybill
          args: [serve, monitor]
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
          resources:
            requests: {cpu: 100m, memory: 160Mi}
            limits: {memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill-monitor
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: monitor}
