CREATE TABLE customer (
    id INT PRIMARY KEY AUTO_INCREMENT,
    name VARCHAR(100) NOT NULL,
    email VARCHAR(200) NOT NULL UNIQUE
);
CREATE TABLE product (
    id INT PRIMARY KEY AUTO_INCREMENT,
    name VARCHAR(100) NOT NULL,
    stock INT NOT NULL
);
CREATE TABLE payment (
    id INT PRIMARY KEY AUTO_INCREMENT,
    customer_id INT NOT NULL,
    amount DECIMAL(8, 2) NOT NULL,
    FOREIGN KEY (customer_id) REFERENCES customer (id)
);
INSERT INTO customer (name, email) VALUES ('Ada', 'ada@example.com'), ('Linus', 'linus@example.com');
INSERT INTO product (name, stock) VALUES ('kettle', 10), ('teapot', 4), ('mug', 25);
INSERT INTO payment (customer_id, amount) VALUES (1, 24.50), (2, 8.00)
