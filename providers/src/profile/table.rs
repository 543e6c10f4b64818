//! Finding a model's rows in `models.txt`.

use amphi_core::Result;

use super::rules::Profile;

const TABLE: &str = include_str!("models.txt");

/// A generation, as major and minor number.
type Version = (u32, u32);

/// Stands for a name without a number, which gets the newest rules.
const NEWEST: Version = (u32::MAX, 0);

/// The profile that the table gives `model`, under these headings.
pub(crate) fn look_up(sections: &[&str], model: &str) -> Result<Profile> {
    let (model, mut profile, mut applies) = (model.to_lowercase(), Profile::default(), false);
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        if let Some(heading) = line.strip_prefix('[') {
            applies = heading.split([' ', ']']).any(|name| sections.contains(&name));
        } else if applies {
            let is_rule = |word: &&str| word.contains('=') && !word.starts_with('>');
            let (rules, conditions): (Vec<_>, Vec<_>) = line.split_whitespace().partition(is_rule);
            if is_for(&conditions, &model) {
                rules.into_iter().try_for_each(|rule| profile.apply(rule))?;
            }
        }
    }
    Ok(profile)
}

fn is_for(conditions: &[&str], model: &str) -> bool {
    let in_range = |word: &&str| match (word.strip_prefix(">="), word.strip_prefix('<')) {
        (Some(first), _) => version(model) >= version(first),
        (_, Some(end)) => version(model) < version(end),
        _ => true,
    };
    conditions.iter().any(|pattern| matches(pattern, model)) && conditions.iter().all(in_range)
}

/// Whether `name` is `pattern`, in which `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| {
        (0..=name.len()).filter_map(|at| name.get(at..)).any(|end| matches(rest, end))
    })
}

/// The first number of one or two digits, and the one that follows it. Dates are longer.
fn version(model: &str) -> Version {
    let number = |word: &str| {
        let digits = word.find(|c: char| !c.is_ascii_digit()).map_or(word, |end| &word[..end]);
        digits.parse().ok().filter(|_| digits.len() <= 2)
    };
    let words = model.split(['-', '.']);
    let mut numbers = words.skip_while(|word| !word.starts_with(char::is_numeric)).map(number);
    numbers.next().flatten().map_or(NEWEST, |major| (major, numbers.next().flatten().unwrap_or(0)))
}

/// Whether the name is one of OpenAI's hosted models, wherever it is served.
pub(crate) fn is_openai(model: &str) -> bool {
    // Bedrock puts the vendor first, and may put a region before that.
    let model = model.split_once("openai.").map_or(model, |(_, name)| name);
    let is_named = ["gpt-", "chatgpt-", "ft:"].iter().any(|start| model.starts_with(start));
    let is_o_series = model.strip_prefix('o').is_some_and(|n| n.starts_with(char::is_numeric));
    (is_named && !model.starts_with("gpt-oss")) || is_o_series
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_of_the_table_is_valid() {
        let words =
            TABLE.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        for rule in words.filter(|word| word.contains('=') && !word.starts_with('>')) {
            Profile::default().apply(rule).unwrap();
        }
    }
}
