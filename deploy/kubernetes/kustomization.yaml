apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - scorer.yml
  - learner.yml
  # - monitor.yml    # needs the Prometheus Operator
  # - autoscale.yml  # needs KEDA and monitor.yml; then remove `replicas` from scorer.yml
images:
  - name: hamstream
    newName: registry.example.org/hamstream # where you pushed deploy/Dockerfile's image
    newTag: "1"
# The generated name changes with the file, so a change of settings rolls the pods.
configMapGenerator:
  - name: hamstream
    files: [hamstream.toml]
