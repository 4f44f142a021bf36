apiVersion: apps/v1
kind: Deployment
metadata:
  name: waybill-scheduler
  labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: scheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: scheduler}
    spec:
      containers:
        - name: waybill
          image: waybill
          args: [serve, scheduler]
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
          resources:
            requests: {cpu: 50m, memory: 160Mi}
            limits: {memory: 512Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waybill-scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: waybill, app.kubernetes.io/component: scheduler}
