apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: waybill

resources: [../../base]

components:
  - ../../components/managed
  - ../../components/keda
  - ../../../monitoring

# Set your image and the console's host name in the places below.
images:
  - name: waybill
    newName: registry.example.com/waybill

configMapGenerator:
  - name: waybill
    behavior: merge
    literals:
      - WAYBILL_URL=https://waybill.example.com

patches:
  - target: {kind: Ingress}
    patch: |
      - {op: replace, path: /spec/rules/0/host, value: waybill.example.com}
      - {op: replace, path: /spec/tls/0/hosts/0, value: waybill.example.com}
