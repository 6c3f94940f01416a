-- This runs once, on the image's temporary server. Replication starts with the real one.

CHANGE REPLICATION SOURCE TO
    SOURCE_HOST = 'primary',
    SOURCE_USER = 'replication',
    SOURCE_PASSWORD = 'replication-secret',
    SOURCE_AUTO_POSITION = 1,
    -- caching_sha2_password refuses a first login in the clear.
    SOURCE_SSL = 1,
    -- By default a replica tries once a minute, and gives up after ten tries.
    SOURCE_CONNECT_RETRY = 1,
    SOURCE_RETRY_COUNT = 100000000;

-- As an option of mysqld, this would stop the image from setting root's password.
SET PERSIST_ONLY super_read_only = ON;
