package connection

// SetMaxSize must be called before the copy is used.
func (c *Copy) SetMaxSize(size int) { c.maxSize = size }

// SetPartSize must be called before the copy is used.
func (c *Copy) SetPartSize(size int) { c.partSize = size }

// Size returns what counts towards the limit, as the copy has kept count of it and as it is.
func (c *Copy) Size() (counted, actual int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := range c.eventsOf("*") {
		actual += emptySize + e.users.len()
	}
	for _, s := range c.selections {
		actual += emptySize
		if s.union != nil {
			actual += s.union.users.len()
		}
	}
	return c.size, actual
}

// ReleaseUnused does what a minute without questions does.
func (c *Copy) ReleaseUnused() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releaseUnused(0)
}
