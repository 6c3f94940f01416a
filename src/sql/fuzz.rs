//! Statements, one to a piece, from their tokens to their plans. The options pick the mode.

use std::ops::Range;
use std::sync::LazyLock;

use super::lexer::{Kind, Lexer, Token, is_space};
use super::tokens::Source;
use super::*;
use crate::fuzzing::{Target, input};

pub const LEXER: Target = Target { check, samples, words: PARTS.as_bytes() };

pub(super) const PARTS: &str = "SELECT FROM JOIN WITH RECURSIVE AS IN VALUES INSERT UPDATE DELETE USING SET \
    STATEMENT FOR CREATE ALTER DROP TEMPORARY TABLE PROCEDURE FUNCTION TRIGGER EVENT DEFINER BEGIN \
    END IF THEN CASE DECLARE HANDLER DO UNTIL CALL PREPARE EXECUTE GET DIAGNOSTICS SHOW WARNINGS \
    KILL EXPLAIN LOAD DATA INTO NOT NULL UNION INTERVAL TRUNCATE USE t u v bump get_lock row_count \
    ( ( ( ) ) ) , , , ; . = : @ @@ @a ? 1 1e 0x 'a' ' \" ` [ ] { \\ /* /*! /*!50000 */ -- # $$ é";

pub(super) const SAMPLES: &[&str] = &[
    "WITH c ( a ) AS ( SELECT 1 FROM t ) SELECT a , bump ( ) FROM c JOIN u ON a IN ( 1 , 2 )",
    "SELECT a , ( SELECT 1 FROM v ) FROM t , u WHERE ( a , b ) IN ( ( 1 , 2 ) , ( 3 , 4 ) )",
    "INSERT INTO t VALUES ( 1 , 'a' ) , ( 2 , 'b' ) , ( 3 , now ( ) ) , ( 4 , now ( ) )",
    "DELETE FROM a USING t a , ( u ) WHERE a IN ( 1 , NULL )",
    "SET NAMES gbk , @@ session . sql_mode = concat ( @@sql_mode , 'a' ) ; DO 1",
    "CREATE PROCEDURE n ( ) BEGIN DECLARE a INT ; IF a THEN SET a = 1 ; END IF ; END ; DO 1",
    "BEGIN DECLARE EXIT HANDLER FOR 1 DO 'a' ; l : LOOP SET arg = 'b' ; END LOOP ; END",
    "/* sluice: using=primary */ SELECT t . a FROM db . t WHERE `id` IN ( 1 , 'a' , ? ) AND b = 2 LIMIT 1 , 0",
    "SELECT COUNT(*) FROM t WHERE a = BINARY \"b\" ORDER BY a LIMIT ? OFFSET 0 -- c",
    "SELECT ROW_COUNT() , ( SELECT FOUND_ROWS() ) , @@warning_count , GET_LOCK( 'a' , 1.5e1 )",
    "GET DIAGNOSTICS CONDITION 1 @a = MYSQL_ERRNO , @'b' = MESSAGE_TEXT",
    "UPDATE /*!50000 IGNORE */ logged JOIN v SET a = x'00' , b = $a$ c $a$ /*M!100000 , d = \\N */",
    "PREPARE p FROM 'DO 1' ; USE other ; CREATE TEMPORARY TABLE n SELECT NEXT VALUE FOR s",
    "ALTER TABLE child ADD FOREIGN KEY ( a ) REFERENCES parent ( a ) , RENAME TO größe",
    "SET STATEMENT a = 1 FOR LOAD DATA LOCAL INFILE 'f' REPLACE INTO TABLE parent",
    "SHOW WARNINGS LIMIT 1 , 2",
    "KILL QUERY 5",
    "INSERT INTO line ( n , order_id ) VALUES ( 1 , ? ) , ( - 2 , '3' ) ON DUPLICATE KEY UPDATE a = 1",
    "INSERT u SET v = ( 1 ) , id = 0",
    "UPDATE named n SET v = ? WHERE v BETWEEN 1 AND 2 AND ( n . id IN ( 'a' , 'b' ) ) LIMIT 1",
];

const DIALECTS: [Dialect; 4] = [
    Dialect { mariadb: false, version: 80402 },
    Dialect { mariadb: true, version: 101119 },
    Dialect { mariadb: false, version: 80032 },
    Dialect { mariadb: false, version: 90600 },
];
const CHARSETS: [&str; 7] = ["utf8mb4", "latin1", "ujis", "sjis", "gbk", "big5", "koi8r"];
const FLAGS: [&str; 4] = ["ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "ORACLE", "MSSQL"];

fn check([flags, charset]: [u8; 2], texts: &[&[u8]]) -> bool {
    static CATALOGS: LazyLock<[Catalog; 4]> = LazyLock::new(|| DIALECTS.map(fixture::catalog));
    let server = usize::from(flags & 3);
    let dialect = DIALECTS[server];
    let set: Vec<_> =
        (0..4).filter(|bit| flags >> 2 >> bit & 1 != 0).map(|bit| FLAGS[bit]).collect();
    let (charset, sql_mode) = (CHARSETS[usize::from(charset) % CHARSETS.len()], set.join(","));
    let mode = Mode::new(dialect, charset, &sql_mode);
    let schema = (flags & 0x40 == 0).then_some("db");
    let context = Context { mode, schema, catalog: &CATALOGS[server], generation: 1 };
    let (mut analyzer, mut is_valid) = (Analyzer::new(), true);
    let mut warm = shape::Shape::default();
    for &sql in texts {
        let tokens = tokens(sql, mode);
        is_valid &= !tokens.iter().any(|token| matches!(token.kind, Kind::Unclosed | Kind::Unsure));
        // The second is likely to have the first one's shape, and so to get its plan.
        plan(&mut analyzer, sql, &context);
        plan(&mut analyzer, &with_other_literals(sql, &tokens), &context);
        // Each of these may start as the one before did.
        for text in [sql, &sql[..sql.len() / 2], &with_other_literals(sql, &tokens)[4..], sql] {
            let mut fresh = shape::Shape::default();
            fresh.read(&[], text, mode);
            warm.read(&[], text, mode);
            assert_eq!((&warm.bytes, &warm.tokens), (&fresh.bytes, &fresh.tokens));
        }
        // The same bytes may come from the catalog or from the binary log.
        if flags & 0x80 != 0 {
            let text = String::from_utf8_lossy(sql);
            analysis::Body::program(dialect, "db", &text, &sql_mode, Vec::new()).facts();
            analysis::Body::expression(dialect, "db", &text).facts();
            Logged::of(sql, dialect);
        }
    }
    is_valid
}

/// The tokens lie in order, with only spaces and comments between them.
fn tokens(sql: &[u8], mode: Mode) -> Vec<Token> {
    let tokens: Vec<_> = Lexer::new(sql, mode).collect();
    let mut end = 0;
    for span in tokens.iter().map(|token| token.span()).chain(Some(sql.len()..sql.len())) {
        let gap = &sql[end..span.start];
        let spaces = gap.iter().take_while(|&&byte| is_space(byte) || byte == 0 || byte == 0xa0);
        let rest = &gap[spaces.count()..];
        assert!(matches!(
            rest,
            [] | [b'#', ..] | [b'-', b'-', ..] | [b'/', b'*', ..] | [b'*', b'/', ..]
        ));
        assert!(span.start < span.end || span.start == sql.len());
        end = span.end;
    }
    assert!(tokens.iter().rev().skip(1).all(|token| token.kind != Kind::Unclosed));
    tokens
}

fn with_other_literals(sql: &[u8], tokens: &[Token]) -> Vec<u8> {
    let (mut other, mut copied) = (b"/**/".to_vec(), 0);
    for token in tokens {
        let literal: &[u8] = match token.kind {
            Kind::Number => b"77",
            Kind::Text => b"'ORACLE'",
            Kind::UserVariable => b"@other",
            _ => continue,
        };
        other.extend([&sql[copied..token.span().start], literal].concat());
        copied = token.span().end;
    }
    [&other, &sql[copied..]].concat()
}

/// Neither the cache nor the collapsing of lists changes what matters, and all spans fit the text.
pub(super) fn plan(analyzer: &mut Analyzer, sql: &[u8], context: &Context<'_>) {
    let shown = sql.escape_ascii();
    let (plan, _) = analyzer.plan(sql, context);
    assert_eq!(plan, Analyzer::new().plan(sql, context).0, "{shown}");

    let mut spans: Vec<Range<usize>> = plan.unnamed_items.clone();
    spans.extend(plan.recalls.iter().map(|recall| recall.span.clone()));
    if let Some(Special::GetDiagnostics(items)) = &plan.special {
        spans.extend(items.iter().map(|(target, _)| target.clone()));
    }
    assert!(spans.into_iter().all(|span| sql.get(span).is_some()), "{shown}");
    if let Some(places) = plan.lookup.as_ref().map(|lookup| analyzer.places(lookup)) {
        let Places { whole, constants: places } = places.expect("a lookup has its places");
        let edges = places.iter().flat_map(|place| [place.start, place.end]);
        assert!([whole.start].into_iter().chain(edges).chain([whole.end, sql.len()]).is_sorted());
        places.into_iter().for_each(|place| drop(constants(&sql[place], context.mode)));
    }

    if let Some(keyed) = &plan.keyed {
        let parameter = |at: usize| Constant::Integer(at as i128);
        let run = Run { sql, mode: context.mode, keeps_ascii: true, parameter: &parameter };
        let rows = analyzer.rows(keyed, &run);
        assert!(rows.is_none_or(|rows| rows.generates || !rows.hashes.is_empty()), "{shown}");
    }

    let (source, all) = (Source::new(sql, context.mode), shape::all_tokens(sql, context.mode));
    let full = analysis::query(source.tokens(&all), context).plan;
    if plan.primary_only.is_none() {
        assert!(full.effects.is_empty() && full.writes == Writes::default(), "{shown}");
        assert!(plan.effects.is_empty() && plan.writes == Writes::default(), "{shown}");
    }
}

fn samples() -> Vec<Vec<u8>> {
    let modes = [[0x80, 0], [0x01, 0], [0x0e, 3], [0xb1, 1]];
    SAMPLES.iter().flat_map(|sql| modes.map(|mode| input(mode, &[sql]))).collect()
}
