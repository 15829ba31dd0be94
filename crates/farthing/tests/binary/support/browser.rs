//! An HTTP client that keeps cookies, follows redirects and submits the console's forms. It runs no script, and sends
//! every cookie to every path.

use std::collections::BTreeMap;

use reqwest::header::{CONTENT_TYPE, COOKIE, LOCATION, REFERER, SET_COOKIE};
use reqwest::{Client, RequestBuilder, StatusCode, Url};

use super::{Farthing, as_str};

#[derive(Clone)]
pub struct Browser {
    http: Client,
    origin: Url,
    /// The last `Set-Cookie` header for each cookie name, unless it deleted the cookie.
    pub cookies: BTreeMap<String, String>,
}

pub struct Page {
    /// The target of a redirect to another origin, which is not followed, or else the last URL requested.
    pub url: Url,
    pub status: StatusCode,
    pub body: String,
}

impl Browser {
    pub fn new(origin: &str) -> Self {
        let http = Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Self { http: http.build().unwrap(), origin: origin.parse().unwrap(), cookies: BTreeMap::new() }
    }

    /// Opens a new one-time link of `account`.
    pub async fn login(&mut self, farthing: &Farthing, account: &str) -> Page {
        let link: Url = as_str(&farthing.json(&["console", "--user", account]).await["login_link"]).parse().unwrap();
        self.open(link.path()).await
    }

    pub async fn open(&mut self, link: &str) -> Page {
        self.send(self.http.get(self.origin.join(link).unwrap())).await
    }

    /// Submits the first form of `page` that contains `marker`, with its hidden fields and `fields`.
    pub async fn submit(&mut self, page: &Page, marker: &str, fields: &[(&str, &str)]) -> Page {
        let mut forms = page.body.split("<form").skip(1).map(|rest| rest.split_once("</form>").unwrap().0);
        let form = forms.find(|form| form.contains(marker)).expect(&page.body);
        let hidden_fields = form.split(r#"<input type="hidden""#).skip(1);
        let hidden_fields =
            hidden_fields.map(|tag| (list_attributes(tag, "name")[0], list_attributes(tag, "value")[0]));
        let encoded =
            Url::parse_with_params(self.origin.as_str(), hidden_fields.chain(fields.iter().copied())).unwrap();
        let request = self.http.post(page.url.join(list_attributes(form, "action")[0]).unwrap());
        let request =
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").header(REFERER, page.url.as_str());
        self.send(request.body(encoded.query().unwrap().to_owned())).await
    }

    async fn send(&mut self, mut request: RequestBuilder) -> Page {
        loop {
            let pairs: Vec<_> = self.cookies.values().map(|header| header.split(';').next().unwrap()).collect();
            let response = request.header(COOKIE, pairs.join("; ")).send().await.unwrap();
            for header in response.headers().get_all(SET_COOKIE).iter().map(|header| header.to_str().unwrap()) {
                let name = header.split_once('=').unwrap().0;
                if header.contains("Max-Age=0;") {
                    self.cookies.remove(name);
                } else {
                    self.cookies.insert(name.into(), header.into());
                }
            }
            let (url, status) = (response.url().clone(), response.status());
            let Some(location) = response.headers().get(LOCATION) else {
                return Page { url, status, body: response.text().await.unwrap() };
            };
            let target = url.join(location.to_str().unwrap()).unwrap();
            if target.origin() != self.origin.origin() {
                return Page { url: target, status, body: String::new() };
            }
            request = self.http.get(target);
        }
    }
}

impl Page {
    pub fn list_attributes(&self, name: &str) -> Vec<&str> {
        list_attributes(&self.body, name)
    }

    #[track_caller]
    pub fn assert_contains(&self, expected: &str) -> &Self {
        assert!(self.body.contains(expected), "{} lacks {expected:?}: {}", self.url, self.body);
        self
    }

    #[track_caller]
    pub fn assert_not_contains(&self, unexpected: &str) -> &Self {
        assert!(!self.body.contains(unexpected), "{} contains {unexpected:?}: {}", self.url, self.body);
        self
    }
}

/// The value of every attribute called `name`, still escaped.
fn list_attributes<'a>(html: &'a str, name: &str) -> Vec<&'a str> {
    html.split(&format!(" {name}=\"")).skip(1).map(|rest| rest.split_once('"').unwrap().0).collect()
}
