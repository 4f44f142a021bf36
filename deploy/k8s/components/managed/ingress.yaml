apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: waybill-console
spec:
  tls:
    - hosts: [waybill.example.com]
      secretName: waybill-console-tls
  rules:
    - host: waybill.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: waybill-console
                port: {name: http}
