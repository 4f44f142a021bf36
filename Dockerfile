FROM python:3.11-slim AS build
RUN pip install --no-cache-dir 'uv>=0.14,<0.15'
ENV UV_PROJECT_ENVIRONMENT=/opt/waybill UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
WORKDIR /src
# Dependencies get a layer of their own. py-rattler only fetches servers for `waybill up`.
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-package py-rattler --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-install-package py-rattler --no-editable

FROM python:3.11-slim
COPY --from=build /opt/waybill /opt/waybill
ENV PATH=/opt/waybill/bin:$PATH WAYBILL_HOST=0.0.0.0 WAYBILL_PORT=8080
USER 10001:10001
EXPOSE 8080
ENTRYPOINT ["waybill"]
