// Package git reads git's folders, settings and index. It never runs git, since a
// repository's settings can make git run anything.
//
// Whoever can write a work tree chooses all that is found here. So every read is
// bounded, none waits on a FIFO, and no path that is returned may add to a grant
// unless [Repository.IsExternal] vouches for it.
package git
