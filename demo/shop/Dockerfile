FROM python:3.13-slim-trixie AS build
# mysqlclient has no wheels for Linux.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libmariadb-dev pkg-config
COPY requirements.txt .
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir -r requirements.txt

FROM python:3.13-slim-trixie
RUN apt-get update \
    && apt-get install -y --no-install-recommends libmariadb3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/venv /opt/venv
WORKDIR /app
COPY --chown=65534:65534 . .
ENV PATH=/opt/venv/bin:$PATH DJANGO_SETTINGS_MODULE=shop.settings HOME=/tmp
USER 65534:65534
EXPOSE 8000
CMD ["gunicorn", "--bind=0.0.0.0:8000", "--threads=4", "django.core.wsgi:get_wsgi_application()"]
