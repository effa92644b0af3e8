/// An optional setting that takes no room in a chain that never mentions it.
pub trait Setting<T>: Clone {
    fn get(&self) -> Option<&T>;

    fn get_mut(&mut self) -> Option<&mut T>;
}

#[derive(Clone, Copy)]
pub struct Unset;

impl<T> Setting<T> for Unset {
    #[inline]
    fn get(&self) -> Option<&T> {
        None
    }

    #[inline]
    fn get_mut(&mut self) -> Option<&mut T> {
        None
    }
}

impl<T: Clone> Setting<T> for Option<T> {
    #[inline]
    fn get(&self) -> Option<&T> {
        self.as_ref()
    }

    #[inline]
    fn get_mut(&mut self) -> Option<&mut T> {
        self.as_mut()
    }
}
