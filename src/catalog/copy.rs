//! A pipe's `COPY` statement, taken apart so that it can be aimed at another table.

use std::fmt;

use super::text::{Token, source, string_value, tokens};
use crate::warehouse::{Ident, ObjectName, list, literal};

/// Every name in it is qualified, since Snowflake does not say which schema a bare one would take
/// when the pipe is created from another session.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyStatement {
    pub target: ObjectName,
    /// Empty if it loads all columns.
    columns: Vec<Ident>,
    /// The select list; empty if it loads straight from the stage.
    values: Vec<String>,
    pub stage: ObjectName,
    /// What follows the stage's name and its slash.
    pub path: String,
    /// What follows the stage inside the subquery, such as an alias.
    alias: String,
    options: Vec<(String, String)>,
}

impl CopyStatement {
    fn target_of(definition: &str, pipe: &ObjectName) -> Option<ObjectName> {
        match tokens(unwrapped(definition)).as_slice() {
            [copy, into, target, ..] if copy.is("COPY") && into.is("INTO") => {
                pipe.resolve(target.text).ok()
            }
            _ => None,
        }
    }

    /// Whether a definition leaves out the database or the schema of a name.
    pub fn has_bare_names(definition: &str, pipe: &ObjectName) -> bool {
        let nowhere = Ident::exact("");
        let elsewhere =
            ObjectName { database: nowhere.clone(), schema: nowhere.clone(), name: nowhere };
        Self::parse(definition, &elsewhere) != Self::parse(definition, pipe)
    }

    pub fn parse(definition: &str, pipe: &ObjectName) -> Option<Self> {
        let (target, definition) = (Self::target_of(definition, pipe)?, unwrapped(definition));
        let tokens: Vec<_> =
            tokens(definition).into_iter().skip(3).filter(|token| !token.is(";")).collect();
        let (columns, rest) = group(&tokens).unwrap_or((&[], &tokens));
        let columns = items(columns, 1)
            .map(|column| source(definition, column).parse().ok())
            .collect::<Option<_>>()?;
        let rest = rest.split_first().filter(|(from, _)| from.is("FROM"))?.1;
        let (values, location, options) = match group(rest) {
            Some((query, options)) => {
                let from = query.iter().position(|token| token.depth == 1 && token.is("FROM"))?;
                (query.get(1..from)?, &query[from + 1..], options)
            }
            None => (&rest[..0], rest.get(..1)?, &rest[1..]),
        };
        let (stage, path) = stage_and_path(location.first()?.text, pipe)?;
        Some(Self {
            target,
            columns,
            values: items(values, 1).map(|value| source(definition, value).to_owned()).collect(),
            stage,
            path,
            alias: qualify_format(definition, &location[1..], pipe),
            options: read_options(definition, options, pipe)?,
        })
    }

    /// The same load, into `target` and without the `omitted` columns. None if one of those is
    /// filled by position, where nothing can be left out.
    pub fn redirected(
        &self,
        target: &ObjectName,
        table_columns: &[Ident],
        omitted: &[Ident],
    ) -> Option<Self> {
        let mut copy = Self { target: target.clone(), ..self.clone() };
        if omitted.iter().any(|column| self.fills(column)) {
            let columns = if self.columns.is_empty() { table_columns } else { &self.columns };
            if columns.len() != self.values.len() {
                return None;
            }
            let pairs = columns.iter().cloned().zip(self.values.iter().cloned());
            (copy.columns, copy.values) =
                pairs.filter(|(column, _)| !omitted.contains(column)).unzip();
        }
        Some(copy)
    }

    /// Undoes [`Self::redirected`] for a statement that has been edited since: it gets the target of
    /// `original`, and fills the `omitted` columns as that did. None if it has no list to add them to.
    pub fn redirected_back(&self, original: &Self, omitted: &[Ident]) -> Option<Self> {
        let mut copy = Self { target: original.target.clone(), ..self.clone() };
        for column in omitted.iter().filter(|it| original.fills(it) && !self.fills(it)) {
            let place = original.columns.iter().position(|it| it == column)?;
            copy.values
                .push(original.values.get(place).filter(|_| !self.values.is_empty())?.clone());
            copy.columns.push(column.clone());
        }
        Some(copy)
    }

    pub fn has_the_files_of(&self, other: &Self) -> bool {
        (self.location(), self.pattern()) == (other.location(), other.pattern())
    }

    /// Whether the statement itself gives the column its value. A load by name leaves that to each file.
    pub fn fills(&self, column: &Ident) -> bool {
        let is_included =
            |pair: &[Token]| pair[1].is("=") && pair[0].text.parse().as_ref() == Ok(column);
        let included = tokens(self.option("INCLUDE_METADATA").unwrap_or_default());
        self.columns.is_empty() && !self.loads_by_name()
            || self.columns.contains(column)
            || included.windows(2).any(is_included)
    }

    pub fn loads_by_name(&self) -> bool {
        self.option("MATCH_BY_COLUMN_NAME")
            .is_some_and(|it| !it.trim_matches('\'').eq_ignore_ascii_case("NONE"))
    }

    /// Whether it takes numbers from a sequence, which every load moves on.
    pub fn draws_on_a_sequence(&self) -> bool {
        self.values.iter().any(|value| value.to_uppercase().contains("NEXTVAL"))
    }

    /// The column that receives each row's file name unaltered.
    pub fn file_name_column(&self) -> Option<Ident> {
        self.column_of("METADATA$FILENAME")
    }

    /// The column that receives the time at which each row's file was read.
    pub fn load_time_column(&self) -> Option<Ident> {
        self.column_of("METADATA$START_SCAN_TIME")
    }

    fn column_of(&self, metadata: &str) -> Option<Ident> {
        let selected = self.values.iter().position(|value| value.eq_ignore_ascii_case(metadata));
        let included = tokens(self.option("INCLUDE_METADATA").unwrap_or_default());
        let pair = included.windows(3).find(|pair| pair[2].is(metadata));
        selected.and_then(|at| self.columns.get(at).cloned()).or_else(|| pair?[0].text.parse().ok())
    }

    /// Whether it asks for the good rows of a file that has bad ones.
    pub fn loads_files_in_part(&self) -> bool {
        let is_the_default = |it: &str| it.trim_matches('\'').eq_ignore_ascii_case("SKIP_FILE");
        self.option("ON_ERROR").is_some_and(|action| !is_the_default(action))
    }

    /// Each column that it loads, with the expression that fills it.
    pub fn assignments(&self, table_columns: &[Ident]) -> Vec<(Ident, String)> {
        let columns = if self.columns.is_empty() { table_columns } else { &self.columns };
        let value = |index| self.values.get(index).cloned().unwrap_or(format!("${}", index + 1));
        columns.iter().enumerate().map(|(index, column)| (column.clone(), value(index))).collect()
    }

    /// The text that gives its file format or names one. None if it takes the stage's.
    pub fn file_format(&self) -> Option<&str> {
        let is_an_argument = tokens(&self.alias).iter().any(|token| token.is("FILE_FORMAT"));
        self.option("FILE_FORMAT").or(is_an_argument.then_some(&self.alias))
    }

    /// The same load of the same files, in `format` and with no option but those that pick columns.
    pub fn reading(&self, format: &str) -> Self {
        let mut copy = self.clone();
        copy.options
            .retain(|(key, _)| ["MATCH_BY_COLUMN_NAME", "INCLUDE_METADATA"].contains(&&**key));
        copy.options.extend(self.pattern().map(|it| ("PATTERN".to_owned(), literal(it))));
        copy.options.push(("FILE_FORMAT".to_owned(), format!("({format})")));
        copy.alias = self.alias.rsplit(')').next().unwrap_or_default().trim().to_owned();
        copy
    }

    pub fn pattern(&self) -> Option<String> {
        let arguments = tokens(&self.alias);
        let mut after = arguments.iter().skip_while(|token| !token.is("PATTERN")).skip(1);
        let argument = after.find_map(|token| string_value(token.text));
        self.option("PATTERN").and_then(string_value).or(argument)
    }

    /// The stage and path, as `LIST` and `COPY` take them.
    pub fn location(&self) -> String {
        let separator = if self.path.is_empty() { "" } else { "/" };
        let location = format!("@{}{separator}{}", self.stage, self.path);
        let plain = location.chars().all(|c| c.is_ascii_alphanumeric() || "@_$./=".contains(c));
        if plain { location } else { literal(location) }
    }

    /// A bulk load of just these files, which skips a bad one as a pipe would.
    pub fn of_files(&self, files: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        let mut copy = self.clone();
        copy.options.retain(|(key, _)| key != "PATTERN");
        copy.alias = without_pattern(&self.alias);
        copy.options
            .insert(0, ("FILES".to_owned(), format!("({})", list(files.into_iter().map(literal)))));
        if self.option("ON_ERROR").is_none() {
            copy.options.push(("ON_ERROR".to_owned(), "SKIP_FILE".to_owned()));
        }
        copy
    }

    fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

impl fmt::Display for CopyStatement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "COPY INTO {}", self.target)?;
        if !self.columns.is_empty() {
            write!(f, " ({})", list(&self.columns))?;
        }
        if self.values.is_empty() {
            write!(f, "\nFROM {}", self.location())?;
        } else {
            let from = format!("{} {}", self.location(), self.alias);
            write!(f, "\nFROM (SELECT {} FROM {})", list(&self.values), from.trim_end())?;
        }
        self.options.iter().try_for_each(|(key, value)| write!(f, "\n{key} = {value}"))
    }
}

/// A definition without the parentheses that `AS (COPY INTO ...)` puts around it.
fn unwrapped(definition: &str) -> &str {
    group(&tokens(definition)).map_or(definition, |(inner, _)| source(definition, inner))
}

/// What follows a stage, less its `PATTERN => ...`.
fn without_pattern(alias: &str) -> String {
    let tokens = tokens(alias);
    let Some((arguments, rest)) = group(&tokens) else { return alias.to_owned() };
    let kept = items(arguments, 1).filter(|argument| !argument[0].is("PATTERN"));
    match list(kept.map(|argument| source(alias, argument))) {
        none if none.is_empty() => source(alias, rest).to_owned(),
        kept => format!("({kept}) {}", source(alias, rest)),
    }
}

type Tokens<'a> = &'a [Token<'a>];

/// If the tokens start with a parenthesis: those inside it, and those after it.
fn group(tokens: Tokens<'_>) -> Option<(Tokens<'_>, Tokens<'_>)> {
    let (open, rest) = tokens.split_first().filter(|(open, _)| open.is("("))?;
    let close = rest.iter().position(|token| token.depth == open.depth)?;
    Some((&rest[..close], &rest[close + 1..]))
}

fn items(tokens: Tokens<'_>, depth: usize) -> impl Iterator<Item = Tokens<'_>> {
    tokens.split(move |token| token.depth == depth && token.is(",")).filter(|item| !item.is_empty())
}

fn stage_and_path(token: &str, pipe: &ObjectName) -> Option<(ObjectName, String)> {
    let location = string_value(token).unwrap_or_else(|| token.to_owned());
    let location = location.strip_prefix('@')?;
    let name = tokens(location).first()?.text;
    let path = location.strip_prefix(name)?;
    Some((pipe.resolve(name).ok()?, path.strip_prefix('/').unwrap_or(path).to_owned()))
}

fn read_options(
    definition: &str,
    mut rest: Tokens<'_>,
    pipe: &ObjectName,
) -> Option<Vec<(String, String)>> {
    let mut options = Vec::new();
    while let Some(start) = rest.iter().position(|token| !token.is(",")) {
        let [key, equals, after @ ..] = &rest[start..] else { return None };
        // A value runs up to the next option's key.
        let next_equals = after.iter().position(|token| token.depth == 0 && token.is("="));
        let (value, later) =
            after.split_at(next_equals.map_or(Some(after.len()), |index| index.checked_sub(1))?);
        let value =
            &value[..=value.iter().rposition(|token| !token.is(",")).filter(|_| equals.is("="))?];
        let key = key.text.to_ascii_uppercase();
        let text = match value {
            [name] if key == "FILE_FORMAT" => {
                format!("(FORMAT_NAME = {})", format_name(name, pipe)?)
            }
            _ => qualify_format(definition, value, pipe),
        };
        options.push((key, text));
        rest = later;
    }
    Some(options)
}

/// The text of `tokens`, with the named file format in it, if any, qualified.
fn qualify_format(definition: &str, tokens: Tokens<'_>, pipe: &ObjectName) -> String {
    let keyword =
        tokens.iter().position(|token| token.is("FORMAT_NAME") || token.is("FILE_FORMAT"));
    let name = keyword.and_then(|index| {
        tokens[index + 1..].iter().find(|token| !token.is("=") && !token.is(">"))
    });
    let mut text = source(definition, tokens).to_owned();
    if let Some((token, qualified)) =
        name.and_then(|token| Some((token, format_name(token, pipe)?)))
    {
        let start = token.span.start - tokens[0].span.start;
        text.replace_range(start..start + token.text.len(), &qualified);
    }
    text
}

fn format_name(token: &Token<'_>, pipe: &ObjectName) -> Option<String> {
    pipe.resolve(&string_value(token.text).unwrap_or_else(|| token.text.to_owned()))
        .ok()
        .map(literal)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn parse(definition: &str) -> CopyStatement {
        CopyStatement::parse(definition, &"d.s.p".parse().unwrap()).unwrap()
    }

    fn names(text: &str) -> Vec<Ident> {
        text.split(' ').map(Ident::exact).collect()
    }

    #[rstest]
    #[case("copy into t from @st;", "COPY INTO D.S.T\nFROM @D.S.ST")]
    #[case(
        "copy into o.t from '@st/a b/' file_format = ff, pattern='.*[.]csv' on_error = skip_file_10",
        "COPY INTO D.O.T\nFROM '@D.S.ST/a b/'\nFILE_FORMAT = (FORMAT_NAME = \
         'D.S.FF')\nPATTERN = '.*[.]csv'\nON_ERROR = skip_file_10"
    )]
    #[case(
        "COPY INTO t (a, \"b,\") FROM (SELECT NVL(x.$1, ','), -- note\n x.$2 FROM @st/in (FILE_FORMAT => 'ff') x)",
        "COPY INTO D.S.T (A, \"b,\")\nFROM (SELECT NVL(x.$1, ','), x.$2 FROM @D.S.ST/in (FILE_FORMAT => 'D.S.FF') x)"
    )]
    fn is_written_back_with_every_name_qualified(#[case] definition: &str, #[case] written: &str) {
        let copy = parse(definition);
        assert_eq!(copy.to_string(), written);
        assert_eq!(parse(written), copy);
    }

    #[test]
    fn snowflakes_other_spellings_are_read() {
        let by_name = parse(
            "(COPY INTO t FROM @st MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE ON_ERROR = CONTINUE
              INCLUDE_METADATA = (at = METADATA$START_SCAN_TIME, f = METADATA$FILENAME))",
        );
        let columns = [by_name.file_name_column(), by_name.load_time_column()];
        assert_eq!(columns.map(Option::unwrap), names("F AT")[..]);
        assert!(by_name.loads_files_in_part());

        let argued =
            parse("copy into t from (select $1 from @st (pattern => 'a.*', file_format => ff) x)");
        assert_eq!(
            (argued.pattern().as_deref(), argued.loads_files_in_part()),
            (Some("a.*"), false)
        );
        let named = argued.of_files(["b"]).to_string();
        assert!(named.contains("@D.S.ST (file_format => 'D.S.FF') x)"), "{named}");
    }

    #[test]
    fn an_omitted_column_takes_its_value_with_it() {
        let copy = parse("copy into t from (select $1, false, $2 from @st)");
        let redirected =
            copy.redirected(&"d.s.raw".parse().unwrap(), &names("A FLAG B"), &names("FLAG"));
        assert_eq!(
            redirected.unwrap().to_string(),
            "COPY INTO D.S.RAW (A, B)\nFROM (SELECT $1, $2 FROM @D.S.ST)"
        );
    }

    #[test]
    fn a_positional_load_cannot_omit_a_column() {
        let copy = parse("copy into t from @st");
        assert_eq!(copy.redirected(&copy.target, &names("A FLAG"), &names("FLAG")), None);
    }
}
