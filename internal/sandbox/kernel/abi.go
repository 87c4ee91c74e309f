package kernel

// The Landlock versions that first had each feature.
const (
	ABIRefer    = 2
	ABITruncate = 3
	ABITCP      = 4
	ABIIoctl    = 5
	ABIScopes   = 6
	ABISockets  = 9
)
