-- The objects that only the client `$own` writes or locks.
CREATE TABLE item_$own (id BIGINT AUTO_INCREMENT PRIMARY KEY, n INT, name VARCHAR(5));
CREATE TABLE child_$own (
    id INT PRIMARY KEY,
    item_id BIGINT,
    FOREIGN KEY (item_id) REFERENCES item_$own (id) ON DELETE CASCADE
);
-- Only MariaDB has sequences, and only MySQL executes the second comment.
/*M! CREATE SEQUENCE sequence_$own */ /*!80000 DO 0 */;
CREATE TABLE myisam_$own (n INT) ENGINE = MyISAM;
CREATE TABLE audit_$own (id BIGINT AUTO_INCREMENT PRIMARY KEY, n BIGINT);
CREATE TABLE audited_$own (n INT);
CREATE TRIGGER audit_insert_$own AFTER INSERT ON audited_$own FOR EACH ROW
    INSERT INTO audit_$own (n) VALUES (NEW.n + LAST_INSERT_ID());
CREATE TABLE stateful_audited_$own (n INT);
CREATE TRIGGER stateful_insert_$own BEFORE INSERT ON stateful_audited_$own FOR EACH ROW
    SET @x = NEW.n;

CREATE FUNCTION insert_item_$own() RETURNS BIGINT
    BEGIN INSERT INTO item_$own (n) VALUES (8); RETURN LAST_INSERT_ID(); END;
CREATE PROCEDURE add_item_$own() INSERT INTO item_$own (n) VALUES (6), (7);
CREATE PROCEDURE fail_after_item_$own()
    BEGIN INSERT INTO item_$own (n) VALUES (9); SIGNAL SQLSTATE '45000'; END;
CREATE PROCEDURE commit_item_$own()
    BEGIN START TRANSACTION; UPDATE item_$own SET n = n + 1 WHERE id = 1; COMMIT; END;

CREATE PROCEDURE reset_tables_$own(id_base BIGINT)
BEGIN
    DELETE FROM child_$own;
    DELETE FROM item_$own;
    DELETE FROM audit_$own;
    DELETE FROM audited_$own;
    DELETE FROM stateful_audited_$own;
    INSERT INTO item_$own VALUES (1, 1, 'one'), (2, 2, 'two'), (3, 3, NULL), (id_base, 0, 'base');
    INSERT INTO audit_$own VALUES (id_base, 0);
END;

CREATE PROCEDURE describe_state_$own()
    SELECT CONCAT_WS(
        ' / ', IS_FREE_LOCK('x'), IS_FREE_LOCK('y'),
        (SELECT n FROM shared WHERE owner = '$own'),
        (SELECT GROUP_CONCAT(CONCAT_WS(',', id, n, HEX(name)) ORDER BY id SEPARATOR ';') FROM item_$own),
        (SELECT GROUP_CONCAT(CONCAT_WS(',', id, n) ORDER BY id SEPARATOR ';') FROM audit_$own),
        (SELECT COUNT(*) FROM child_$own),
        (SELECT COUNT(*) FROM myisam_$own)
    );
