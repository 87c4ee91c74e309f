// Package audit answers questions that need both the log and the tokens in it:
// what was done, on whose authority, and whether that authority allowed it.
//
//   - Trust comes from the caller. No key is ever taken from the log.
//   - Text from an agent stays text, on a terminal and in a page.
//   - Records are streamed, so a long log takes time and not memory.
//
// To print a log as a tree, and then check it:
//
//	err := audit.WriteTree(os.Stdout, provenance.Read(ctx, dir, provenance.Filter{}), audit.Style{})
//	result, err := audit.Verify(ctx, dir, audit.Config{Key: logKey, Anchors: anchors})
//
// Only [Verify] and [WriteReport] check anything. The rest show what the log says.
package audit
