.PHONY: test-deploy monitoring sizing

test-deploy: install ## Check the manifests, alerts, scaling and a restore with real programs (long)
	@$(BIN)/python -m tests.deploy.programs
	$(PYTEST) -m long tests/deploy $(ARGS)

monitoring: packages ## Write the dashboards and the PrometheusRule from their sources
	$(BIN)/python -m deploy.monitoring.generate

sizing: install ## Measure each service's CPU and memory, and the size of stored documents
	$(BIN)/python -m deploy.sizing
