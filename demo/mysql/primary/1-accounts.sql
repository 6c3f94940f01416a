-- The replicas get these accounts from the binary log.

CREATE USER replication IDENTIFIED BY 'replication-secret';
GRANT REPLICATION SLAVE ON *.* TO replication;

CREATE USER sluice IDENTIFIED BY 'monitor-secret';
GRANT SELECT, SHOW VIEW, TRIGGER, PROCESS, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO sluice;

CREATE USER app IDENTIFIED BY 'app-secret';
GRANT ALL ON shop.* TO app;
