-- The objects that all clients use. The name of one that pins a session starts with `stateful_`.
CREATE USER guest IDENTIFIED BY 'guest-secret';
GRANT SELECT, EXECUTE, CREATE TEMPORARY TABLES, LOCK TABLES ON shop.* TO guest;
CREATE ROLE archivist;
GRANT SELECT ON archive.* TO archivist;
GRANT archivist TO guest;
GRANT archivist TO app;

-- For the harness only.
CREATE TABLE server_role (name VARCHAR(10) PRIMARY KEY);
INSERT INTO server_role VALUES ('primary');
CREATE TABLE gtid_marker (n INT PRIMARY KEY);
INSERT INTO gtid_marker VALUES (0);

-- Never written, so replicas can always serve them.
CREATE TABLE digit (n INT PRIMARY KEY);
INSERT INTO digit VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE label (id INT PRIMARY KEY, name VARCHAR(10), code CHAR(4), created TIMESTAMP NULL);
INSERT INTO label VALUES
    (1, 'one', 'a', '2020-01-05 12:00:00'), (2, _utf8mb4 x'C3A9', 'B', '2021-06-01 00:30:00'),
    (3, '3x', NULL, NULL);
CREATE DATABASE archive;
CREATE TABLE archive.digit (n BIGINT PRIMARY KEY);
INSERT INTO archive.digit VALUES (1), (2), (30);
ANALYZE TABLE digit, label, archive.digit;

-- Each client updates only the row with its own name.
CREATE TABLE shared (owner CHAR(1) PRIMARY KEY, n INT);
INSERT INTO shared VALUES ('a', 0), ('b', 0), ('c', 0), ('d', 0);

CREATE VIEW even_digit AS SELECT n FROM digit WHERE n % 2 = 0;
CREATE VIEW last_id_view AS SELECT LAST_INSERT_ID() AS id;

CREATE FUNCTION double_value(x INT) RETURNS INT DETERMINISTIC RETURN x * 2;
CREATE FUNCTION count_digits() RETURNS INT READS SQL DATA RETURN (SELECT COUNT(*) FROM digit);
CREATE FUNCTION get_last_id() RETURNS BIGINT RETURN LAST_INSERT_ID();
CREATE FUNCTION get_time_zone() RETURNS VARCHAR(64) RETURN @@time_zone;
CREATE FUNCTION stateful_increment() RETURNS INT RETURN @x := COALESCE(@x, 0) + 1;
CREATE FUNCTION stateful_set_precision() RETURNS INT
    BEGIN SET div_precision_increment = 7; RETURN 1; END;
CREATE VIEW stateful_view AS SELECT stateful_increment() AS n;

CREATE PROCEDURE select_twice() BEGIN SELECT 1 / 3; SELECT n FROM digit WHERE n < 3 ORDER BY n; END;
CREATE PROCEDURE select_last_id() SELECT LAST_INSERT_ID();
CREATE PROCEDURE do_nothing() BEGIN END;
CREATE PROCEDURE assign_output(OUT result INT) SET result = 42;
CREATE PROCEDURE raise_warning() SIGNAL SQLSTATE '01000' SET MESSAGE_TEXT = 'procedure warning';
CREATE PROCEDURE raise_error()
    BEGIN SELECT 1; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'procedure error'; END;
CREATE PROCEDURE handle_error()
    BEGIN DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; SIGNAL SQLSTATE '45000'; END;
CREATE PROCEDURE recurse(depth INT) IF depth > 0 THEN CALL recurse(depth - 1); END IF;
CREATE PROCEDURE begin_transaction() START TRANSACTION;
CREATE PROCEDURE begin_read_only() START TRANSACTION READ ONLY;
CREATE PROCEDURE commit_transaction() COMMIT;
CREATE PROCEDURE stateful_set_time_zone() SET time_zone = '+03:00';
CREATE PROCEDURE stateful_set_variable() SET @x = 77;
CREATE PROCEDURE stateful_set_next_transaction() SET TRANSACTION READ ONLY;
CREATE PROCEDURE stateful_create_table() CREATE TEMPORARY TABLE scratch (id INT, n INT);
CREATE PROCEDURE stateful_get_lock() DO GET_LOCK('x', 0);
CREATE PROCEDURE stateful_dynamic_sql()
    BEGIN PREPARE inner_statement FROM 'SET lc_time_names = de_DE'; EXECUTE inner_statement; END;

CREATE PROCEDURE reset_tables(id_base BIGINT)
BEGIN
    START TRANSACTION;
    UPDATE shared SET n = 0;
    CALL reset_tables_a(id_base);
    CALL reset_tables_b(id_base);
    CALL reset_tables_c(id_base);
    CALL reset_tables_d(id_base);
    COMMIT;
    DELETE FROM myisam_a;
    DELETE FROM myisam_b;
    DELETE FROM myisam_c;
    DELETE FROM myisam_d;
END;
