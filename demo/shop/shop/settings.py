"""One database and no DATABASE_ROUTERS: only HOST and PORT know about Sluice."""

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": "sluice",
        "PORT": 6033,
        "NAME": "shop",
        "USER": "app",
        "PASSWORD": "app-secret",
        "CONN_MAX_AGE": 60,
        "CONN_HEALTH_CHECKS": True,
    }
}

ALLOWED_HOSTS = ["127.0.0.1", "localhost", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["shop"]
MIDDLEWARE = ["django.middleware.common.CommonMiddleware"]
ROOT_URLCONF = "shop.urls"
SECRET_KEY = "nothing-is-signed"
TIME_ZONE = "UTC"

# Without DEBUG, Django would only mail its errors to ADMINS.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler", "level": "ERROR"}},
    "root": {"handlers": ["stderr"]},
}
