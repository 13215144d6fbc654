package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
)

// downloadChecked saves a program whose bare SHA-256 is published at url.sha256.
func downloadChecked(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	if err := errors.Join(download(ctx, url, file), file.Close()); err != nil {
		return err
	}
	got, err := sumOf(path)
	if want := strings.TrimSpace(published.String()); err == nil && got != want {
		return fmt.Errorf("%s has the SHA-256 %s, not the published %.64s", url, got, want)
	}
	return err
}

func download(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("get %s: %s", url, response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("get %s: %w", url, err)
	}
	return nil
}
