apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  template:
    spec:
      volumes:
        # Needed only for servers whose certificates come from a private authority.
        - name: ca
          secret: {secretName: waybill-ca, optional: true}
      containers:
        - name: waybill
          volumeMounts:
            - {name: ca, mountPath: /etc/waybill/ca, readOnly: true}
