from .atlas import NUCLEI as NUCLEI
from .atlas import Atlas as Atlas
from .builtin import builtin_atlas as builtin_atlas
from .custom import check_custom as check_custom
from .custom import custom_atlas as custom_atlas
from .downloads import data_dir as data_dir
from .downloads import fetch_published as fetch_published
from .published import published_atlas as published_atlas
