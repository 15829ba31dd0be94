// Stores the login session's path prefix in localStorage, which unlike a cookie is scoped to this port.
// The login page uses it to redirect a URL with a missing or stale prefix to the path that the cookie is scoped to.
{
  const STORAGE_KEY = "farthing-prefix";
  const { returnPath, expiredCookie } = document.currentScript?.dataset ?? {};
  const pagePrefix = location.pathname.match(/^\/s\/[0-9a-f]{32}(?=\/)/)?.[0];
  const storedPrefix = localStorage.getItem(STORAGE_KEY);

  if (returnPath === undefined) {
    if (pagePrefix) localStorage.setItem(STORAGE_KEY, pagePrefix);
  } else if (storedPrefix === pagePrefix) {
    localStorage.removeItem(STORAGE_KEY);
  } else if (storedPrefix) {
    document.cookie = expiredCookie ?? "";
    location.replace(storedPrefix + returnPath);
  }

  // A page restored from the back/forward cache would show an outdated state and its old banner.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
