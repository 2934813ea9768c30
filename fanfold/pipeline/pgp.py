"""The methods that encrypt and decrypt files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from fanfold.pipeline.base import Base

if TYPE_CHECKING:
    from fanfold.pgp.gnupg import Key


class PgpSteps(Base):
    """Steps on file rows. A key is a file, armoured or binary, or its content. They need `gpg`."""

    def encrypt_pgp(
        self,
        recipients: Key | Sequence[Key],
        *,
        armor: bool = False,
        to: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Encrypt each row's file for these public keys, as NAME.pgp, or with `armor` NAME.asc.

        It goes beside the file, or into the folder or URL `to`. After `save`, only the
        ciphertext is published. A file that was there before the run stays.

        >>> saved = ff.rows([{"id": 1}]).save("ids.csv")
        >>> saved.encrypt_pgp("public.asc").select("filename").to_list()
        [{'filename': 'ids.csv.pgp'}]
        """
        from fanfold.pgp.encrypt import Encrypt, check_staged

        check_staged(self.plan)
        return self._then(Encrypt(recipients, armor, to))

    def decrypt_pgp(self, key: Key, passphrase: str | None = None) -> Self:
        """Make each row's `file` its plain text, for `.exchange(ff.read)`. None of it is stored.

        `filename` loses its .pgp, .gpg or .asc. A file's integrity is checked before any of it
        is read. A bad signature is an error if `key` holds the signer's public key too.

        >>> stats = ff.rows([{"id": 1}]).save("ids.csv").encrypt_pgp("public.asc").go()
        >>> ff.rows([{"file": "ids.csv.pgp"}]).decrypt_pgp("secret.asc").exchange(ff.read).to_list()
        [{'id': '1'}]
        """
        from fanfold.pgp.decrypt import Decrypt

        return self._then(Decrypt(key, passphrase))
