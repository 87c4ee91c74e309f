// Package provenance keeps a log of tool calls that a third party can verify.
//
// The log is a folder of JSON Lines files. Each record's exact bytes are a leaf
// of an RFC 6962 tree, and each commit ends with a signed C2SP checkpoint.
//
//   - A record that was acknowledged is never lost to a crash of the process,
//     and one that was committed is not lost to a crash of the machine.
//   - Nothing is ever dropped. What a crash leaves is kept and marked as recovered,
//     and old records leave only for an archive.
//   - Verifying needs only a public key, and never takes one from the log.
//   - No text in a record can break a line or forge another record.
//
// To write and then check a log:
//
//	log, err := provenance.Open(dir, provenance.Config{KeyDir: keyDir})
//	id, err := log.Commit(provenance.Record{Kind: provenance.KindIntent, Tool: "send_email"})
//	err = log.Close()
//	report, err := provenance.Verify(ctx, dir, provenance.VerifyConfig{Key: log.PublicKey()})
//
// [Read] and [Follow] query a log. [Prove] shows one record to someone who may
// see no other.
package provenance
