package domain

import "time"

// Object says where one owner's copy of a file's content is kept. Its key is
// the owner and Hash.
type Object struct {
	Hash   string // SHA-256 of the content, in hex
	Pack   string // key of the blob that holds it
	Offset int64
	Size   int64
}

// Upload is a tree of files whose contents the server holds in full. Its key
// is Owner and ID.
type Upload struct {
	Owner     string
	ID        string
	Size      int64 // of all its files together
	Zipped    bool  // a whole archive from SkyPilot's client
	CreatedAt time.Time
}
