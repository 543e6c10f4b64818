//! However a text is changed, a recipe gives the true value or declines.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::common::*;

/// How a source writes the line of the total. `N` is the amount, in one of the notations.
struct Layout {
    total: &'static str,
    notation: usize,
}

const LAYOUTS: [Layout; 4] = [
    Layout { total: "Total: N EUR", notation: 0 },
    Layout { total: "<td>Total</td><td>N €</td>", notation: 1 },
    Layout { total: "The total is N cents.", notation: 2 },
    Layout { total: "\"total\": \"$N\",", notation: 0 },
];

/// The first two are in euros, and the others in cents.
fn write(cents: i64, notation: usize) -> String {
    let grouped = |number: i64, mark: &str| {
        let digits = number.to_string();
        let groups = digits.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap());
        groups.collect::<Vec<_>>().join(mark)
    };
    let (sign, cents) = (if cents < 0 { "-" } else { "" }, cents.abs());
    match notation {
        0 => format!("{sign}{}.{:02}", grouped(cents / 100, ","), cents % 100),
        1 => format!("{sign}{},{:02}", grouped(cents / 100, "."), cents % 100),
        _ => format!("{sign}{}", grouped(cents, ["", ",", ".", " "][notation - 2])),
    }
}

const CUSTOMERS: [&str; 4] = ["Ada", "Alan Turing", "Grace", "Bo Berg"];

/// A page's lines. Each has the value that it states as this order's total, if it does.
struct Page<'a>(&'a Layout, Vec<(String, Option<i64>)>);

impl<'a> Page<'a> {
    fn new(layout: &'a Layout, cents: i64, customer: usize) -> Self {
        let plain = |line: &str| (line.to_owned(), None);
        let (name, total) =
            (CUSTOMERS[customer], layout.total.replace('N', &write(cents, layout.notation)));
        let lines = [
            plain("Order ORDER"),
            plain(&format!("For {name}")),
            (total, Some(cents)),
            plain(&format!("{name}, thank you")),
        ];
        Self(layout, lines.into())
    }

    fn shop(&self) -> Shop {
        shop("total", self.1.iter().map(|line| &*line.0).collect::<Vec<_>>().join("\n"))
    }

    /// There is none if the page states no total, or two.
    fn truth(&self) -> Option<i64> {
        let mut stated = self.1.iter().filter_map(|line| line.1);
        stated.next().filter(|first| stated.all(|other| other == *first))
    }

    fn change(&mut self, (kind, place, other): (u8, usize, i64)) {
        let Self(Layout { total, notation }, lines) = self;
        let (at, amount) = (place % (lines.len() + 1), write(other, *notation));
        let pick = |choices: &[&str]| choices[place / 7 % choices.len()].to_owned();
        let (decoy, own) =
            (total.replace('N', &amount), lines.iter().position(|line| line.1.is_some()));
        let mut rewrite = |line: &dyn Fn(i64) -> (String, Option<i64>)| {
            if let Some(own) = own {
                lines[own] = line(lines[own].1.unwrap());
            }
        };
        let spelt = |pattern: &str, cents| {
            total.replace('N', &pattern.replace('N', &write(cents, *notation)))
        };
        match kind {
            0 => rewrite(&|cents| (total.replace('N', &write(cents, place % 6)), Some(cents))),
            1 => rewrite(&|cents| {
                (spelt(&pick(&["-N", "−N", "- N", "(N)", "N-"]), cents.abs()), Some(-cents.abs()))
            }),
            2 => rewrite(&|cents| {
                (
                    spelt(
                        &pick(&["Nk", "N million", "N%", "Ne3", "2 x N", "N-99", "<N", "N/kg"]),
                        cents,
                    ),
                    None,
                )
            }),
            3 => rewrite(&|cents| {
                let line = spelt("N", cents).replace("EUR", "JPY").replace(['€', '$'], "¥");
                (line.replace("cents", "points"), None)
            }),
            4 => rewrite(&|_| (total.replace('N', &pick(&["", "unknown", "n/a", "--"])), None)),
            5 => lines.insert(
                at,
                (
                    pick(&["Postage: N EUR", "Items: N", "Call N now", "N"]).replace('N', &amount),
                    None,
                ),
            ),
            6 => {
                let label = pick(&["Subtotal", "Previous total", "Total tax"]);
                lines.insert(at, (decoy.replace("total", &label).replace("Total", &label), None));
            }
            7 => lines.insert(at, (decoy, Some(other))),
            // Another order, before or after this one.
            8 => lines.insert(
                [0, lines.len()][place % 2],
                (format!("Order B-17\nFor Eve\n{decoy}\nEve, thank you"), None),
            ),
            9 if at < lines.len() => _ = lines.remove(at),
            10 if at < lines.len() => {
                lines.truncate(at + 1);
                let cut = lines[at].0.floor_char_boundary(place / 7 % 30);
                lines[at].0.truncate(cut);
                lines[at].1 = lines[at].1.filter(|_| lines[at].0.contains(char::is_numeric));
            }
            11 if at < lines.len() && !lines.iter().any(|line| line.0.contains("B-17")) => {
                let to = place / 7 % lines.len();
                lines.swap(at, to);
            }
            12 => lines.push((pick(&["No bell", "Express, rear door", "Gift wrap"]), None)),
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_recipe_gives_the_true_value_or_declines() {
    const CASES: usize = 500;
    let cents = prop_oneof![1..1000_i64, 1..10_000_000_i64];
    let changes = prop::collection::vec((0..13_u8, 0..10_000_usize, cents.clone()), 1..4);
    let (cases, mut runner) = ((cents, 0..CUSTOMERS.len(), changes), TestRunner::deterministic());
    let (mut answered, mut without_value) = (0, 0);
    for layout in &LAYOUTS {
        let book = Recipes::in_memory();
        for (customer, (order, cents)) in ORDERS.into_iter().enumerate() {
            let mut page = Page::new(layout, cents.into(), customer);
            // Pages of different lengths, or a recipe would decline every page with one more line.
            page.1.extend((0..customer).map(|_| ("Gift wrap, express, insured".into(), None)));
            page.shop().teach(&book, order, cents).await;
        }
        for _ in 0..CASES {
            let (cents, customer, changes) = cases.new_tree(&mut runner).unwrap().current();
            let mut page = Page::new(layout, cents, customer);
            changes.into_iter().for_each(|change| page.change(change));
            let answer = page.shop().answer(&book).await;
            assert!(
                answer.is_null() || answer == json!(page.truth()),
                "{answer} from\n{}",
                page.shop().page
            );
            answered += usize::from(!answer.is_null());
            without_value += usize::from(page.truth().is_none());
        }
    }
    let all = CASES * LAYOUTS.len();
    println!("{all} texts, {without_value} with no value, {answered} answered");
    assert!(answered > all / 8 && without_value > all / 8);
}

#[tokio::test]
async fn no_text_makes_a_recipe_panic() {
    let pieces = "(ORDER|Total|cents|[0-9]{1,45}|[.,:' \n€−\u{a0}-]|é|İ|²|😀|e9){0,12}";
    let (book, mut runner) = (trained().await, TestRunner::deterministic());
    for _ in 0..300 {
        let noise = pieces.new_tree(&mut runner).unwrap().current();
        let page = format!("Order ORDER\nTotal: {noise} cents\nThank you");
        let (_, errors) = with_errors(shop("total", page).unaided(&book).run("Z-99")).await;
        assert!(errors.is_empty(), "{noise:?}: {errors:?}");
    }
}

#[tokio::test]
async fn a_long_text_takes_linear_time() {
    let (book, began) = (trained().await, std::time::Instant::now());
    for piece in ["Total: ", "1,", "a", "Z-", " "] {
        let error = format!("order ORDER {}", piece.repeat(100_000));
        assert_eq!(Shop { error, ..costing(80) }.answer(&book).await, Value::Null);
    }
    assert!(began.elapsed().as_secs() < 30);
}
