//! Getting, renewing and cancelling delegation tokens.

use super::Call;
use crate::error::Result;
use crate::messages::{AboutToken, GetTokenRequest, RenewTokenReply, Token};

impl Call<'_> {
    pub(super) async fn issue_token(&self, request: GetTokenRequest) -> Result<AboutToken> {
        self.changing::<&str>("a delegation token");
        let issued = self.caller.issue_delegation(&request.renewer).await?;
        Ok(AboutToken { token: Token::from_text(&issued.text) })
    }

    pub(super) async fn renew_token(&self, request: AboutToken) -> Result<RenewTokenReply> {
        Ok(RenewTokenReply { expires: self.caller.renew_delegation(&self.text_of(request)).await? })
    }

    pub(super) async fn cancel_token(&self, request: AboutToken) -> Result<()> {
        Ok(self.caller.cancel_delegation(&self.text_of(request)).await?)
    }

    fn text_of(&self, request: AboutToken) -> String {
        self.changing::<&str>("a delegation token");
        request.token.unwrap_or_default().to_text()
    }
}
