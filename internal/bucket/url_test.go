package bucket

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/aloft-run/aloft/internal/domain"
)

// Only text is compared: nothing is called.
func TestURLsOfTheServices(t *testing.T) {
	for text, want := range map[string]string{
		"s3://data/a b+c":  "https://data.s3.us-east-1.amazonaws.com/a%20b%2Bc?prefix=x%20y",
		"s3://my.data/a/b": "https://s3.us-east-1.amazonaws.com/my.data/a/b?prefix=x%20y",
		"gs://data":        "https://storage.googleapis.com/data?prefix=x%20y",
	} {
		p, err := domain.ParseBucketURL(text)
		require.NoError(t, err)
		require.Equal(t, want, Open(domain.BucketAccess{BucketPath: p}, Options{}).url(p.Key, url.Values{"prefix": {"x y"}}))
	}
}
