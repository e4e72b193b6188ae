//! The first few of a list that may have thousands.

#[derive(Clone, Debug)]
pub struct Few<T> {
    pub first: Vec<T>,
    /// How many others there are.
    pub more: usize,
}

impl<T> Few<T> {
    pub fn of(items: impl IntoIterator<Item = T>, kept: usize) -> Self {
        let mut items = items.into_iter();
        Self { first: items.by_ref().take(kept).collect(), more: items.count() }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }
}

impl<T> FromIterator<T> for Few<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::of(items, 3)
    }
}
