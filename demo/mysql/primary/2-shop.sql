-- Made here and not by a Django migration, so that there is something to query without the shop.

CREATE DATABASE shop;
USE shop;

CREATE TABLE product (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    name VARCHAR(100) NOT NULL,
    cents INT NOT NULL
);

CREATE TABLE customer (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    email VARCHAR(254) NOT NULL UNIQUE
);

CREATE TABLE orders (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    customer_id BIGINT NOT NULL,
    product_id BIGINT NOT NULL,
    shipped BOOL NOT NULL DEFAULT FALSE,
    FOREIGN KEY (customer_id) REFERENCES customer (id),
    FOREIGN KEY (product_id) REFERENCES product (id)
);

CREATE TABLE payment (
    id BIGINT AUTO_INCREMENT PRIMARY KEY,
    order_id BIGINT NOT NULL UNIQUE,
    cents INT NOT NULL,
    FOREIGN KEY (order_id) REFERENCES orders (id)
);

INSERT INTO product (name, cents) VALUES
    ('Bucket', 900), ('Gold pan', 1450), ('Hand pump', 6200), ('Hose', 2100),
    ('Shovel', 2800), ('Sieve', 1200), ('Sluice box', 9900), ('Waders', 5400);

INSERT INTO customer (email)
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
SELECT CONCAT('customer', n, '@example.com') FROM numbers;
