use std::fmt::{Debug, Display};

/// A guard that a [`Registry`](super::Registry) can hold. Users can neither name nor implement it.
///
/// Only `conform` is called outside the registry's locks, so only it may run a user's code.
pub trait Member: Clone {
    /// Its builder.
    type Settings: Debug;
    /// What new guards are made from.
    type Template: Clone;
    /// What the table holds for a key.
    type Entry<K>;
    /// The order in which a full registry forgets its keys.
    type Order<K>: Default;

    /// The name of the registry's type.
    const PLURAL: &str;

    fn template(settings: Self::Settings) -> Self::Template;

    fn settings_of(template: &Self::Template) -> Self::Settings;

    /// Gives `template` the settings of `new`, which is dropped afterwards.
    fn change(template: &mut Self::Template, new: &mut Self::Template);

    /// Takes the settings of `template`, and keeps its state.
    fn conform(&self, template: &Self::Template);

    fn add<K>(
        order: &mut Self::Order<K>,
        template: &Self::Template,
        key: K,
        name: &dyn Display,
    ) -> Self::Entry<K>;

    /// Takes a key out of the order, if one can go. No look-up runs meanwhile.
    fn evict<K: Clone>(order: &mut Self::Order<K>, template: &Self::Template) -> Option<K>;

    fn of<K>(entry: &Self::Entry<K>) -> &Self;

    fn note_use<K>(entry: &Self::Entry<K>);
}
