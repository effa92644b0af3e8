use std::iter;

/// A linked list whose nodes are on the call stack, with one for each operator that added to it.
pub struct List<'a, T>(Option<&'a Node<'a, T>>);

pub(crate) struct Node<'a, T> {
    pub(crate) value: T,
    next: List<'a, T>,
}

impl<'a, T> List<'a, T> {
    pub(crate) const EMPTY: Self = Self(None);

    /// The first node of a longer list.
    pub(crate) fn prepend(self, value: T) -> Node<'a, T> {
        Node { value, next: self }
    }

    pub(crate) fn prepend_any(self, value: Option<T>) -> Option<Node<'a, T>> {
        value.map(|value| self.prepend(value))
    }

    /// The list that [`prepend_any`](Self::prepend_any) has made of this one.
    pub(crate) fn or_longer(self, node: &'a Option<Node<'a, T>>) -> Self {
        node.as_ref().map_or(self, Node::list)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = &'a T> {
        iter::successors(self.0, |node| node.next.0).map(|node| &node.value)
    }
}

impl<T> Node<'_, T> {
    pub(crate) fn list(&self) -> List<'_, T> {
        List(Some(self))
    }
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for List<'_, T> {}
