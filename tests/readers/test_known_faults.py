"""Faults that users of other recommenders have met when reading data."""

import gzip
import os

import pytest

from shortlist.errors import InputError
from shortlist.readers import find_files


def test_ids_wider_than_32_bits_and_ids_with_letters_stay_apart(read):
    ids = ["3000000000", str(3000000000 - 2**32), "9007199254740992", "9007199254740993", "C-007"]
    assert read("user,item\n" + "".join(f"{one},{one}\n" for one in ids), "item_id") == ids


def test_a_header_is_not_data_and_stray_space_is_not_part_of_an_id(read):
    assert read("user, item ,rating\n 1 ,\t2, 4 \n1,2,\n", "line user_id item_id rating problem") == [
        (2, "1", "2", 4, None),
        (3, "1", "2", None, "no rating"),
    ]


def test_isbns_keep_their_leading_zeros_and_a_zero_is_a_rating(read):
    content = '"User-ID";"ISBN";"Book-Rating"\n"276725";"034545104X";"0"\n"276726";"0155061224";"5"\n'
    assert read(content) == [("276725", "034545104X", 0), ("276726", "0155061224", 5)]


def test_a_refund_stays_negative_and_repeated_rows_all_come_out(read):
    assert read("user,item,amount\n1,a,20\n1,a,20\n1,a,-20\n", "amount") == [20, 20, -20]


def test_a_half_written_file_is_not_read_as_whole(read):
    assert read("user,item,rating\nu1,i1,4.5\nu2,i", "problem") == [None, "wrong number of columns"]
    with pytest.raises(InputError, match="cut short"):
        read(gzip.compress(b"user,item,rating\nu1,i1,4.5\n")[:-4])


def test_a_file_with_an_old_modification_time_is_found(read):
    path = read.write("user,item\n1,2\n")
    os.utime(path, (0, 0))
    assert find_files([read.folder]) == [path]
