//! Tells "the database is read-only" from other sentences with the same words.

const ARTICLES: &str = "a an the this";
/// What may stand between "database" and "read-only". A negation is not among them.
const LINKS: &str = "is was has been became become went gone remains set put switched entered \
    running operating in into to now still currently temporarily server cluster node replica";
/// What else can be read-only, or be named "database".
const PARTS: &str = "field fields property properties attribute attributes parameter parameters \
    column columns key setting option flag name id user users";
/// Before "database", these make something else the subject, or deny it.
const DETOURS: &str = "of in for no not";

pub fn blames_database(reason: &str) -> bool {
    let text = ["read-only", "read only", "read_only"]
        .iter()
        .fold(reason.to_lowercase(), |text, spelling| text.replace(spelling, "readonly"));
    let words: Vec<_> = text.split_whitespace().filter(|word| !is_among(word, ARTICLES)).collect();
    let ends_clause = |word: &&str| word.ends_with(['.', ',', ';', ':']) && *word != "database:";
    words.split_inclusive(ends_clause).any(clause_blames_database)
}

fn clause_blames_database(clause: &[&str]) -> bool {
    let words: Vec<_> = without_names(clause).collect();
    let is_part = |word: Option<&&str>| word.is_some_and(|word| is_among(word, PARTS));
    (0..words.len()).filter(|&at| is_among(words[at], "database db")).any(|at| {
        let (before, after) = (&words[..at], &words[at + 1..]);
        if let [earlier @ .., "readonly"] = before {
            return !is_part(after.first()) && !matches!(earlier, [.., "no" | "not"]);
        }
        let mut rest = after.iter().skip_while(|word| is_among(word, LINKS));
        let is_subject =
            !is_part(before.last()) && !before.last().is_some_and(|word| is_among(word, DETOURS));
        is_subject && rest.next() == Some(&"readonly") && !is_part(rest.next())
    })
}

/// The bare words. What stands in quotes is a name, even if that is "database".
fn without_names<'a>(clause: &[&'a str]) -> impl Iterator<Item = &'a str> {
    const QUOTES: [char; 3] = ['\'', '"', '`'];
    let mut in_quotes = false;
    clause.iter().filter_map(move |word| {
        let is_quoted = in_quotes || word.starts_with(QUOTES);
        in_quotes = is_quoted && !word.trim_start_matches(QUOTES).contains(QUOTES);
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric());
        (!bare.is_empty() && (!is_quoted || bare == "readonly")).then_some(bare)
    })
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}
