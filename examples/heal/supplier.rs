//! A supplier that changes its feed without notice.

pub const ITEMS: u32 = 1000;

const NAMES: [&str; 7] =
    ["Oak shelf", "Kettle", "Wool blanket", "Desk lamp", "Stool", "Clay vase", "Mirror"];

#[derive(Clone, Copy)]
pub struct Item(u32);

impl Item {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..ITEMS).map(Self)
    }

    pub fn find(sku: &str) -> Result<Self, String> {
        let number = sku.strip_prefix("SKU-").and_then(|digits| digits.parse().ok());
        number
            .filter(|number| *number < ITEMS)
            .map(Self)
            .ok_or_else(|| format!("there is no item {sku}"))
    }

    pub fn sku(self) -> String {
        format!("SKU-{:04}", self.0)
    }

    /// The true price. One item in a hundred has none.
    pub fn cents(self) -> Option<u32> {
        (self.0 % 100 != 57).then_some(199 + self.0 * 7919 % 150_000)
    }

    /// At first plain cents, then euros with a label, and at last no price at all.
    pub fn feed_line(self) -> String {
        match (self.0, self.cents()) {
            (..200, Some(cents)) => cents.to_string(),
            (..600, Some(cents)) => format!("price: EUR {}.{:02}", cents / 100, cents % 100),
            (..600, None) => "price: on request".into(),
            _ => "moved to the product page".into(),
        }
    }

    pub fn page(self) -> String {
        let price = self
            .cents()
            .map_or("on request".into(), |cents| format!("{},{:02} €", cents / 100, cents % 100));
        let (sku, name, stock) = (self.sku(), NAMES[self.0 as usize % NAMES.len()], self.0 % 23);
        format!("{name} ({sku})\nIn stock: {stock}\nPrice: {price}\nShipping: 4,90 €")
    }
}
