//! HTTP/2 settings.
