//! Between the proxy's paths and a master's own URLs.

use reqwest::Url;
use warpline_core::AppId;

/// The pages below a tracking URL.
pub(crate) struct Site {
    app: AppId,
    home: Url,
}

impl Site {
    /// Masters may leave out the scheme. `None` if the text is no web address.
    pub(crate) fn parse(app: AppId, tracking_url: &str) -> Option<Self> {
        let mut home: Url = match tracking_url.trim() {
            "N/A" => return None,
            url if url.contains("://") => url.parse().ok()?,
            bare => format!("http://{bare}").parse().ok()?,
        };
        home.set_username("").and(home.set_password(None)).ok()?;
        matches!(home.scheme(), "http" | "https").then_some(Self { app, home })
    }

    pub(crate) fn authority(&self) -> &str {
        self.home.authority()
    }

    /// Only the path and the query change, so no `rest` leads to another host.
    pub(crate) fn page(&self, rest: &str, query: Option<&str>) -> Url {
        let mut url = self.home.clone();
        if !rest.is_empty() {
            url.set_path(&format!("{}/{rest}", self.base()));
        }
        let queries: Vec<_> = self.home.query().into_iter().chain(query).collect();
        url.set_query(Some(&*queries.join("&")).filter(|query| !query.is_empty()));
        url
    }

    /// Where a browser should go when the page at `rest` redirects to `location`.
    /// `None` if the master sends us to ourselves, as it does with callers that it does not know.
    pub(crate) fn relocate(&self, rest: &str, location: &str) -> Option<String> {
        let Ok(url) = self.page(rest, None).join(location) else { return Some(location.into()) };
        let (path, prefix) = (url.path(), format!("/proxy/{}", self.app));
        if below(path, &format!("/proxy/redirect/{}", self.app)).is_some() {
            return None;
        }
        let inside = below(path, &prefix).or_else(|| below(path, self.base()));
        let Some(inside) = inside.filter(|_| url.origin() == self.home.origin()) else {
            return Some(url.into());
        };
        let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
        Some(format!("{prefix}/{}{query}", inside.trim_start_matches('/')))
    }

    fn base(&self) -> &str {
        self.home.path().trim_end_matches('/')
    }
}

fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(url: &str) -> Option<Site> {
        Site::parse(AppId::new(1, 1), url)
    }

    #[test]
    fn a_page_is_below_the_tracking_url_and_on_its_host() {
        for (home, rest, query, page) in [
            ("n1:4040", "", None, "http://n1:4040/"),
            (" http://n1:4040 ", "jobs/", Some("id=1"), "http://n1:4040/jobs/?id=1"),
            ("http://me:secret@n1/ui/?a=1", "x%20y", Some("b=2"), "http://n1/ui/x%20y?a=1&b=2"),
            ("http://n1/job/7", "", None, "http://n1/job/7"),
            ("http://n1", "/other.example/", None, "http://n1//other.example/"),
            ("http://n1/ui", "../../@other.example", None, "http://n1/@other.example"),
        ] {
            assert_eq!(site(home).unwrap().page(rest, query).as_str(), page);
        }
        for url in ["", " ", "N/A", "file:///etc/hosts", "javascript://n1/%0aalert(1)", "n1:port"] {
            assert!(site(url).is_none(), "{url:?}");
        }
    }

    #[test]
    fn redirects_within_the_master_stay_in_the_proxy() {
        let site = site("http://n1:4040/ui").unwrap();
        for (location, ours) in [
            ("http://n1:4040/ui/jobs/?id=1", Some("/proxy/application_1_0001/jobs/?id=1")),
            ("/ui", Some("/proxy/application_1_0001/")),
            ("next", Some("/proxy/application_1_0001/stages/next")),
            ("/proxy/application_1_0001/jobs", Some("/proxy/application_1_0001/jobs")),
            ("/uinot", Some("http://n1:4040/uinot")),
            ("http://n1:8042/ui/logs", Some("http://n1:8042/ui/logs")),
            ("http://rm:8088/proxy/redirect/application_1_0001/stages", None),
        ] {
            assert_eq!(site.relocate("stages/1", location).as_deref(), ours, "{location}");
        }
    }
}
