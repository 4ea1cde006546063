//! Something for each layer of a block.

/// A layer with the optional ones before and after it. In a block, `main` is the depthwise one.
#[derive(Clone, Copy)]
pub(crate) struct Trio<T> {
    /// The dense layer before, which as a rule adds channels.
    pub expand: Option<T>,
    pub main: T,
    /// The pointwise layer after, which as a rule takes them away again.
    pub project: Option<T>,
}

impl<T> Trio<T> {
    pub fn alone(main: T) -> Self {
        Self { expand: None, main, project: None }
    }

    pub fn as_ref(&self) -> Trio<&T> {
        Trio { expand: self.expand.as_ref(), main: &self.main, project: self.project.as_ref() }
    }

    pub fn as_mut(&mut self) -> Trio<&mut T> {
        Trio { expand: self.expand.as_mut(), main: &mut self.main, project: self.project.as_mut() }
    }

    #[inline]
    pub fn map<U>(self, function: impl Fn(T) -> U) -> Trio<U> {
        Trio { expand: self.expand.map(&function), main: function(self.main), project: self.project.map(&function) }
    }

    pub fn try_map<U, E>(self, function: impl Fn(T) -> Result<U, E>) -> Result<Trio<U>, E> {
        Ok(Trio {
            expand: self.expand.map(&function).transpose()?,
            main: function(self.main)?,
            project: self.project.map(&function).transpose()?,
        })
    }

    pub fn zip<U>(self, other: Trio<U>) -> Trio<(T, U)> {
        Trio {
            expand: self.expand.zip(other.expand),
            main: (self.main, other.main),
            project: self.project.zip(other.project),
        }
    }
}

impl<T> IntoIterator for Trio<T> {
    type Item = T;
    type IntoIter = std::iter::Flatten<std::array::IntoIter<Option<T>, 3>>;

    fn into_iter(self) -> Self::IntoIter {
        [self.expand, Some(self.main), self.project].into_iter().flatten()
    }
}
