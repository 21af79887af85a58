from .client import tracking_uri as tracking_uri
